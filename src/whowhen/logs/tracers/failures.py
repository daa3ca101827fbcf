"""A failed request to a tracer, as one message. It quotes no client and no server, which may repeat a key."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from whowhen.errors import InputError


@dataclass
class Failures:
    source: str
    address_variable: str
    key_variables: str
    not_found: str  # what a 404 means
    url: httpx.URL | None = None

    def of_status(self, status: int) -> str:
        if status in (401, 403):
            return f"refused the key (HTTP {status}). Check {self.key_variables}, and what the key may do."
        if status in (404, 405):
            return f"answered HTTP {status}. {self.not_found}"
        if status == 429:
            return "is still over its rate limit (HTTP 429). Try again later, or with a shorter --since."
        if status >= 500:
            return f"is out of order (HTTP {status}). Try again later."
        return f"gave an unexpected answer (HTTP {status}). Check {self.address_variable}, and its version."

    def error(self, cause: str, loss: str) -> InputError:
        server = f"the server at {self.url.netloc.decode()}" if self.url and self.url.host else "the server"
        return InputError(f"{self.source}: {server} {cause} {loss}")

    @contextmanager
    def reported(self, loss: str) -> Iterator[None]:
        try:
            yield
            return
        except InputError:
            raise
        except httpx.HTTPStatusError as error:
            cause = self.of_status(error.response.status_code)
        except (httpx.LocalProtocolError, UnicodeEncodeError):
            cause = f"can't be sent this key. Check {self.key_variables} for stray characters."
        except (httpx.UnsupportedProtocol, httpx.InvalidURL):
            cause = f"has no valid address. Set {self.address_variable} to one that starts with http:// or https://."
        except httpx.HTTPError as error:
            cause = (
                f"can't be reached ({type(error).__name__}). Check that it runs, and {self.address_variable}."
            )
        except (ValueError, KeyError, TypeError):  # such as a web page in place of JSON
            cause = (
                f"gave an answer that its client can't read. Check {self.address_variable}, and its version."
            )
        raise self.error(cause, loss) from None
