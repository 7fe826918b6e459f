"""mysql-connector's asyncio API."""

from collections.abc import Awaitable, Callable
from typing import Any

from cancellab.recipes.sessions.mysql import MySQLSession

KIND = 4  # where a packet's first byte is, after its header
END_OF_ROWS, ERROR = 0xFE, 0xFF
LONGEST_END_OF_ROWS = 12  # a row can begin with the same byte


class ConnectorSession(MySQLSession):
    _watched_socket: Any = None
    _status = 0

    def watch(self) -> None:
        connection = self.connection
        take_status = connection._handle_server_status

        def keep_status(status: int) -> None:
            self._status = status
            take_status(status)

        connection._handle_server_status = keep_status
        connection.cmd_query = self._telling(self.sending, connection.cmd_query)
        connection.cmd_query_iter = self._telling(self.sending, connection.cmd_query_iter)
        connection.cmd_stmt_prepare = self._telling(self.preparing, connection.cmd_stmt_prepare)
        connection.connect = self.reconnecting(connection.connect)

    def _telling(self, tell: Callable[[Any], None], send: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: Any, **options: Any) -> Any:
            self._watch_socket()
            tell(arguments[0] if arguments else next(iter(options.values())))
            return send(*arguments, **options)

        return watched

    def _watch_socket(self) -> None:
        socket = self.connection._socket
        if socket is not None and socket is not self._watched_socket:  # a reconnection makes a new one
            self._watched_socket = socket
            socket.read, socket.write = self._watching(socket.read), self._watching(socket.write)

    def _watching(self, transfer: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        async def watched(*arguments: Any, **options: Any) -> Any:
            try:
                packet = await transfer(*arguments, **options)
            except BaseException:
                self.received_error(None)
                raise
            if packet and len(packet) > KIND and packet[KIND] == ERROR:
                self.connection._have_next_result = False  # an error is the last result, which the driver overlooks
                self.received_error(int.from_bytes(packet[KIND + 1 : KIND + 3], "little"))
            return packet

        return watched

    async def execute(self, sql: str) -> Any:
        await self.connection.cmd_query(sql)
        rows = (await self.connection.get_rows(raw=True))[0] if self.connection.unread_result else None
        return rows[0] if rows else None

    def handshake_id(self) -> int:
        return int(self.connection.connection_id)

    def status(self) -> int:
        return self._status

    def is_open(self) -> bool:
        return self.connection._socket is not None and self.connection._socket.is_connected()

    def has_unread(self) -> bool:
        return bool(self.connection.unread_result or self.connection._have_next_result)

    async def read_the_rest(self) -> None:
        connection = self.connection
        while self.has_unread():
            packet = await connection._socket.read()
            if not connection.unread_result:
                await connection._handle_result(packet)
            elif packet[KIND] == ERROR or (packet[KIND] == END_OF_ROWS and len(packet) <= LONGEST_END_OF_ROWS):
                connection.unread_result = False
                connection._handle_eof(packet)

    def sever(self) -> None:
        if self.connection._socket and (writer := self.connection._socket._writer):
            writer.transport.abort()
