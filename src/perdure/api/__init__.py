"""The HTTP API that `perdure serve` offers: the native routes, and OpenAI's chat completions."""
