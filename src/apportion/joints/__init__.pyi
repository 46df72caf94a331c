from .joint import Fitted as Fitted
from .joint import Joint as Joint
from .joint import fit as fit
from .stated.gaussian import Gaussian as Gaussian
