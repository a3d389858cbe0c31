"""A worker, as those who ask it know it."""

from abc import ABC, abstractmethod
from typing import Any

from kernreg.worker.messages import Request


class Worker(ABC):
    """It answers one request at a time. A crash or a hang is answered with a fatal Problem."""

    pid: int

    @abstractmethod
    def send(self, request: Request, timeout: float) -> None: ...

    @abstractmethod
    def receive(self) -> Any: ...

    @abstractmethod
    def kill(self) -> None:
        """End it and any compiler that it started, without waiting."""

    @abstractmethod
    def close(self) -> None: ...

    def ask(self, request: Request, timeout: float) -> Any:
        self.send(request, timeout)
        return self.receive()
