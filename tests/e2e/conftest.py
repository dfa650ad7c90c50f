"""For a long search with fresh seeds: pytest tests/e2e/test_parsers.py --hypothesis-profile long --timeout 0"""

from hypothesis import settings

settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=6000, print_blob=True)
