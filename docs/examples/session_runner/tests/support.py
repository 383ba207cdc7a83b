from trio_llm_harness import reply


def searching(*queries):
    """One reply that calls `search` once for each query."""
    return sum((reply.tool_call("search", {"query": query}) for query in queries), reply.stop())


def results(request):
    return [(result.is_error, result.text) for result in request.tool_results]
