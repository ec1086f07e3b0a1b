from fewsplat.cli.main import main

raise SystemExit(main())
