"""Small files in the formats that the readers parse, as text."""

import numpy as np

NAMES = ["THETA1", "THETA2", "SIGMA(1,1)", "OMEGA(1,1)", "OMEGA(2,1)", "OMEGA(2,2)"]
VALUES = np.array([5.0, -0.4, 0.02, 0.09, 0.0, 0.04])
ERRORS = np.array([0.25, 0.1, 0.004, 0.05, 0.0, 0.01])
CORRELATIONS = np.eye(6)
CORRELATIONS[0, 1] = CORRELATIONS[1, 0] = 0.6
CORRELATIONS[0, 3] = CORRELATIONS[3, 0] = -0.3


def _line(label, numbers):
    return f" {label:<12}" + "".join(f"{number:13.5E}" for number in numbers) + "\n"


def ext(names=NAMES, values=VALUES, errors=ERRORS, number=1, iterations=((0, None),), objective="OBJ"):
    """One table of NONMEM's .ext file. Without `values` or `errors`, it lacks that row."""
    text = f"TABLE NO.     {number}: Some Method: Problem=1\n ITERATION    {'  '.join(names)}  {objective}\n"
    for iteration, row in iterations:
        text += _line(iteration, [*(np.ones(len(names)) if row is None else row), 100])
    if values is not None:
        text += _line(-1000000000, [*values, 90])
    if errors is not None:
        text += _line(-1000000001, [*np.where(errors, errors, 1e10), 0])
        text += _line(-1000000006, [*(np.asarray(errors) == 0), 0])
    return text


def matrix(kind="cov", names=NAMES, errors=ERRORS, correlations=CORRELATIONS, number=1):
    """NONMEM's .cov, .cor or .coi file."""
    free = np.asarray(errors) > 0
    entries = correlations * np.outer(errors, errors)
    if kind == "cor":
        entries = np.where(np.eye(len(names)), np.diag(errors), correlations * np.outer(free, free))
    elif kind == "coi":
        entries[np.ix_(free, free)] = np.linalg.inv(entries[np.ix_(free, free)])
    rows = "".join(_line(name, row) for name, row in zip(names, entries, strict=True))
    return f"TABLE NO.     {number}: Some Method: Problem=1\n NAME         {'  '.join(names)}\n{rows}"


BAYES = ext(
    iterations=[(-2, VALUES * 9), (-1, VALUES * 8), (0, VALUES * 7), (1, VALUES), (2, VALUES * 2), (3, VALUES * 3)],
    objective="MCMCOBJ",
)

MONOLIX = """parameter,value,CV,se_sa,rse_sa
ka_pop,1.5,,,
Cl_pop,0.2,,0.02,10
F_pop,0.8,,0.08,10
omega_Cl,0.3,30.7,0.06,20
omega_F,0.5,,0.1,20
corr_F_Cl,0.7,,0.15,21.4
b,0.1,,0.05,50
"""


def monolix_matrix(transformed):
    """The covariance of `MONOLIX`, with Cl on the log scale and F on the logit scale, or as they are."""
    names = ["Cl_pop", "F_pop", "omega_Cl", "omega_F", "corr_F_Cl", "b"]
    spreads = np.array([0.1, 0.5, 0.06, 0.1, 0.15, 0.05] if transformed else [0.02, 0.08, 0.06, 0.1, 0.15, 0.05])
    entries = np.diag(spreads**2)
    entries[0, 1] = entries[1, 0] = 0.5 * spreads[0] * spreads[1]
    return "".join(
        f"{name},{','.join(f'{entry:g}' for entry in row)}\n" for name, row in zip(names, entries, strict=True)
    )


CODA_INDEX = "a 1 3\nb[1,2] 4 6\n"
CODA_CHAIN = "101  1.5\n102  2.5\n103  3.5\n101  -0.25\n102  -0.5\n103  -0.75\n"

MCSIM = (
    "iter\tk(1)\tk(1.1)\tLnPrior\tLnData\tLnPosterior\t\n"
    "0\t9.5\t9.5\t-1\t-99\t-100\t\n"
    "90\t1.5\t0.25\t-1\t-2\t-3\t\n"
    "92\t2.5\t0.5\t-1\t-2\t-3\t\n"
    "94\t3.5\t0.75\t-1\t-2\t-3\t\n"
)

_PSN = '"model","problem","subproblem","minimization_successful","estimate_near_boundary","ofv","CL","OMEGA(1,1)"'
BOOTSTRAP = f"""{_PSN},"seCL","seOMEGA(1,1)","EI1"
0,1,1,1,0,70.1,9.5,9.5,0.1,0.1,0.4
1,1,1,1,0,70.2,1.5,0.25,0.1,0.1,0.4
2,1,1,0,0,70.3,9.5,9.5,NA,NA,NA
3,1,1,1,0,70.4,2.5,0.5,NA,NA,NA
4,1,1,1,1,70.5,9.5,9.5,0.1,0.1,0.4
5,1,1,NA,NA,NA,NA,NA,NA,NA,NA
6,1,1,1,0,70.6,3.5,0.75,0.1,0.1,0.4
"""
SIR = f"""{_PSN},"seCL","seOMEGA(1,1)","resamples"
input,1,1,1,0,70.1,9.5,9.5,0.1,0.1,NA
1,1,1,NA,NA,70.2,1.5,0.25,NA,NA,2
2,1,1,NA,NA,70.3,9.5,9.5,NA,NA,0
3,1,1,NA,NA,70.4,2.5,0.5,NA,NA,1
"""

LONG = """.chain,.draw,i,.variable,.value
1,1,1,theta,1.5
1,2,1,theta,2.5
1,1,2,theta,0.25
1,2,2,theta,0.5
1,2,NA,mu,8.5
1,1,NA,mu,7.5
"""

SALIB = "a,0.5,1.5,rates,unif\nb,2.5,0.25,rates,norm\nc,0.125,0.75,NA,lognorm\n"

PETAB = (
    "parameterId\tparameterScale\tlowerBound\tupperBound\tnominalValue\testimate\n"
    "k\tlog10\t0.01\t100\t2.5\t1\n"
    "share\tlin\t0.25\t0.75\t0.5\t1\n"
    "dose\tlog10\t\t\t7.5\t0\n"
)

STAN = """# stan_version_major = 2
# method = sample (Default)
#   num_samples = 3
#   num_warmup = 2
#   save_warmup = 1
lp__,stepsize__,mu,a.1
-9,1,9.5,9.5
-9,1,9.5,9.5
# Adaptation terminated
-1,0.5,1.5,0.25
-1,0.5,2.5,0.5
-1,0.5,3.5,0.75
"""
