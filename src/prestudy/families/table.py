"""Every family, with each of its links."""

from prestudy.errors import InputError, unknown_name
from prestudy.families.binomial import bernoulli, binomial
from prestudy.families.cumulative import cumulative
from prestudy.families.family import Family
from prestudy.families.gaussian import GAUSSIAN
from prestudy.families.links import LOGIT
from prestudy.families.lognormal import LOGNORMAL
from prestudy.families.negbinomial import NEGBINOMIAL
from prestudy.families.poisson import POISSON
from prestudy.families.probit import PROBIT
from prestudy.families.student import STUDENT

# A family's first link is its default.
VARIANTS = (
    *(make(link) for make in (bernoulli, binomial, cumulative) for link in (LOGIT, PROBIT)),
    *(GAUSSIAN, LOGNORMAL, NEGBINOMIAL, POISSON, STUDENT),
)
FAMILIES = dict(sorted({family.name: family for family in reversed(VARIANTS)}.items()))


def find_family(name: str, link: str | None = None) -> Family:
    if name not in FAMILIES:
        raise InputError(unknown_name("family", name, FAMILIES))
    by_link = {family.link.name: family for family in VARIANTS if family.name == name}
    if link is not None and link not in by_link:
        raise InputError(f"the {name} family's link is {' or '.join(by_link)}, not '{link}'")
    return by_link[link] if link else FAMILIES[name]
