"""aiomysql, in its own pool."""

import aiomysql

from cancellab.subjects.python.adapters.aiomysql_common import AiomysqlStyleAdapter


class Adapter(AiomysqlStyleAdapter):
    packages = ("aiomysql",)
    driver = aiomysql
