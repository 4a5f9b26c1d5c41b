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
from prestudy.slips import intended

# A family's first link is its default.
VARIANTS = (
    *(make(link) for make in (bernoulli, binomial, cumulative) for link in (LOGIT, PROBIT)),
    *(GAUSSIAN, LOGNORMAL, NEGBINOMIAL, POISSON, STUDENT),
)
FAMILIES = dict(sorted({family.name: family for family in reversed(VARIANTS)}.items()))
# Those that are no family's default.
OTHER_LINKS = sorted({f.link.name for f in VARIANTS if f is not FAMILIES[f.name]})


def find_family(name: str, link: str | None = None) -> Family:
    if name not in FAMILIES:
        names_link = any(other in name for other in OTHER_LINKS)
        advice = ". A link is stated apart from the family" * names_link
        raise InputError(unknown_name("family", name, FAMILIES) + advice)
    by_link = {family.link.name: family for family in VARIANTS if family.name == name}
    if link is not None and link not in by_link:
        advice = f". Did you mean '{meant}'?" if (meant := intended(link, by_link)) else ""
        links = " or ".join(by_link)
        raise InputError(f"the {name} family's link is {links}, not '{link}'{advice}")
    return by_link[link] if link else FAMILIES[name]


def stated_link(family: Family) -> str | None:
    """Its link's name, unless that is the default."""
    return None if family.link.name == FAMILIES[family.name].link.name else family.link.name


def family_words(family: Family) -> str:
    return family.name + f", {family.link.name} link" * bool(stated_link(family))
