"""asyncmy, in its own pool."""

import asyncmy

from cancellab.subjects.python.adapters.aiomysql_common import AiomysqlStyleAdapter


class Adapter(AiomysqlStyleAdapter):
    packages = ("asyncmy",)
    driver = asyncmy
