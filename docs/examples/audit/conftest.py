import os

os.environ.update(LANGSMITH_TRACING_V2="false", LANGCHAIN_TRACING_V2="false")  # nothing may reach a real host
