"""Words that say nothing of what an alert, a question or a runbook is about."""

STOP_WORDS = frozenset(
    """a about above after again all also am an and another any anyone are around as at be because
    been before being below between both but by can could currently did do does doing during each
    for from get gets getting give go going got had has have having he help here how i if in into is
    it its just keep keeps know last let likely look looks may me mean means might more most must my
    need needs now of on once one only or other our over per please possibly re really right same
    see seeing seem seems she should since so some someone something still such tell than that the
    their them then there these they this those through to today too under until us ve very via want
    was way we were what when where whether which while who whom why will with within would
    yesterday you your""".split()  # noqa: SIM905
)
# In a question, nor do courtesy and the bare news that something is wrong.
VAGUE_WORDS = STOP_WORDS.union(
    """anybody anything aren cannot couldn d didn doesn don else even ever everything goes gone isn
    kind like ll looking m make maybe much next no not nothing off out properly quite s somebody
    sort stuff sure t thing things think try up wasn well whats won yes yet asap hello hey hi hm hmm
    huh ok okay pls thank thanks ugh urgent acting alert bad break breaking broke broken busted
    cause caused check debug down error errors explain fail failed failing fails failure fine fix
    happen happened happening idea ideas incident investigate issue issues matter odd problem
    problems slow strange stuck system test trouble weird work worked working works wrong""".split()  # noqa: SIM905
)
