"""An HTTP client for a console, which keeps cookies and follows no redirect."""

from urllib.parse import urljoin

import requests
from requests.adapters import HTTPAdapter


class _From(HTTPAdapter):
    def __init__(self, address):
        self._address = address
        super().__init__()

    def init_poolmanager(self, *arguments, **options):
        super().init_poolmanager(*arguments, **options, source_address=(self._address, 0))


class Visitor(requests.Session):
    def __init__(self, link, certificate=None, address="127.0.0.1"):
        super().__init__()
        self.link, self.trust_env = link, False
        self.verify = str(certificate) if certificate else True
        for scheme in ("http://", "https://"):
            self.mount(scheme, _From(address))

    def request(self, method, url, **options):
        options |= {"allow_redirects": False, "timeout": 30}
        return super().request(method, urljoin(self.link, url), **options)

    def sign_in(self, password, wanted="/", **options):
        return self.post("/sign-in", data={"password": password, "next": wanted}, **options)
