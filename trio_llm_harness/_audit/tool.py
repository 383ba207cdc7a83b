"""The one tool that an agent under audit is given."""


def result_for(query: str) -> str:
    return f"The atlas has one page on {query}"


async def lookup(query: str) -> str:
    """Look something up in the atlas.

    Args:
        query: What to look up.
    """
    return result_for(query)


TOOL = lookup.__name__
