"""Between a report's plan and the restrictions that make the rules repeat it."""

from foldry.rewriting.driver import Restrictions
from foldry.sites import Log, Site
from foldry_schemas.plan import Decision, Place, Plan


def restrictions_of(plan: Plan) -> Restrictions:
    return Restrictions(
        decisions={Site(each.rule, each.at): each.variant for each in plan.decisions},
        blocked={Site(each.rule, each.at) for each in plan.left_out},
        disabled=set(plan.disabled),
        frozen=set(plan.frozen),
        untied=frozenset(plan.untied),
    )


def plan_of(restrictions: Restrictions, log: Log) -> Plan:
    return Plan(
        decisions=[Decision(rule=s.rule, at=s.at, variant=v) for s, v in log.decisions.items()],
        left_out=[Place(rule=site.rule, at=site.at) for site in sorted(restrictions.blocked)],
        disabled=sorted(restrictions.disabled),
        frozen=sorted(restrictions.frozen),
        untied=sorted(restrictions.untied),
    )
