from types import SimpleNamespace

T = SimpleNamespace(
    trip=1.0,
    vnoise=0.3,
    vfall=0.04,
    c1=0.35,
    c2=0.5,
    minvar=0.3,
    join=1.0,
    two=3.0,
    speck=40,
    energy={},
    geo=0.1,
    coarsest=64,
)
