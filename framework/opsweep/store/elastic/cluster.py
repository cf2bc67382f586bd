"""Talking to the server: credentials, retries, bulk writes, paging, and errors in users' words."""

import os
import random
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import elasticsearch
import msgspec
from elasticsearch import ApiError, Elasticsearch, JsonSerializer, TransportError

from opsweep.credentials import hide_secrets
from opsweep.errors import InfrastructureError, InputError, OpsweepError
from opsweep.store.addresses import Address

Json = dict[str, Any]
PAGE = 5000
_TIMEOUT = 120.0
_BULK_BYTES = 5_000_000
_BUSY = (429, 502, 503, 504)
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)
_LENIENT: Json = {"ignore_unavailable": True, "allow_no_indices": True}


class Write(NamedTuple):
    action: str
    index_name: str
    id: str
    body: Json


class Refusal(NamedTuple):
    position: int
    status: int
    reason: str


class _FastJson(JsonSerializer):
    def json_loads(self, data: bytes) -> Any:
        return msgspec.json.decode(data or b"null")


class Cluster:
    def __init__(self, address: Address) -> None:
        self.url = address._replace(user="").shown()
        security = _credentials(address) | (_verified_tls() if address.scheme == "https" else {})
        try:
            parts = urlsplit(f"//{address.place}")
            port = parts.port or {"http": 80, "https": 443}[address.scheme]
            host = parts.netloc.removesuffix(f":{parts.port}")
            self.client = Elasticsearch(
                f"{address.scheme}://{host}:{port}{parts.path}",
                request_timeout=_TIMEOUT,
                # Once more on a fresh connection, as the server may have dropped an idle one.
                max_retries=1,
                retry_on_status=(),
                serializer=_FastJson(),
                **security,
            )
        except ValueError:
            raise InputError(f"can't read the URL {self.url}: it needs a host and a port number") from None
        self._ready: set[str] = set()

    def call(self, method: Callable[..., Any], pauses: Sequence[float] = _PAUSES, **arguments: Any) -> Any:
        """A client method's answer. A busy server is asked again."""
        waits = iter(pauses)
        while True:
            try:
                return method(**arguments).body
            except (ApiError, TransportError) as error:
                busy = isinstance(error, ApiError) and error.meta.status in _BUSY
                if not busy or (pause := next(waits, None)) is None:
                    raise self._explain(error) from None
                _wait(pause)

    def ensure(self, index: str, mappings: Json, additions: Json) -> None:
        """Make the index. If it is there already, perhaps from other tools, only add to its mappings."""
        if index not in self._ready:
            indices = self.client.indices
            exists = self.call(indices.exists, index=index)
            if not exists:
                create = self.client.options(ignore_status=400).indices.create
                error = self.call(create, index=index, mappings=mappings).get("error")
                if (exists := bool(error)) and error["type"] != "resource_already_exists_exception":
                    raise InfrastructureError(f"the store {self.url} can't make {index}: {_reason(error)}")
            if exists:
                self.call(indices.put_mapping, index=index, properties=additions)
            self._ready.add(index)

    def ensure_within(self, shared: str, name: str, mappings: Json, additions: Json) -> None:
        """Make a name that works as an index of its own, but takes no shards. An index of that name stays."""
        if name in self._ready or self.call(self.client.indices.exists, index=name):
            self.ensure(name, mappings, additions)
            return
        self.ensure(shared, mappings, additions)
        # The routing marks whatever is written through the alias, by other tools too.
        alias = {
            "index": shared,
            "alias": name,
            "index_routing": name,
            "filter": {"term": {"_routing": name}},
        }
        self.call(self.client.indices.update_aliases, actions=[{"add": alias}])
        self._ready.add(name)

    def bulk(
        self, writes: Sequence[Write], tolerated: Sequence[int] = (), refresh: bool = True
    ) -> list[Refusal]:
        """Write, and give the refusals with a tolerated status. With `refresh`, searches see it at once."""
        encode = msgspec.json.encode
        lines = [b"%b\n%b\n" % (encode({each.action: _target(each)}), encode(each.body)) for each in writes]
        waiting, refused = list(range(len(writes))), list[Refusal]()
        for pause in (*_PAUSES, None):
            busy: list[Refusal] = []
            for part in _by_size(waiting, lines):
                answer = self.call(
                    self.client.bulk,
                    operations=b"".join([lines[at] for at in part]),
                    filter_path="errors,items.*.status,items.*.error",
                    refresh=refresh,
                )
                for at, item in zip(part, answer["items"], strict=True) if answer["errors"] else ():
                    (outcome,) = item.values()
                    if "error" in outcome:
                        refusal = Refusal(at, outcome["status"], _reason(outcome["error"]))
                        (busy if refusal.status in _BUSY and pause else refused).append(refusal)
            if not (waiting := [each.position for each in busy]):
                break
            _wait(pause or 0)
        if bad := [each for each in refused if each.status not in tolerated]:
            raise InfrastructureError(
                f"the store {self.url} refused {len(bad):,} of {len(writes):,} documents: {bad[0].reason}"
            )
        return refused

    def search(self, index: str, **request: Any) -> Json:
        """A missing index is an empty one, but a missing shard is an error: its absence would go unseen."""
        search = self.client.search
        answer: Json = self.call(
            search, index=index, allow_partial_search_results=False, **_LENIENT, **request
        )
        return answer

    def any(self, index: str, query: Json) -> bool:
        return bool(self.search(index, query=query, size=0, track_total_hits=1)["hits"]["total"]["value"])

    def hits(
        self, index: str, query: Json, order: dict[str, str], limit: int | None = None, **request: Any
    ) -> Iterator[list[Json]]:
        """Pages of hits. `order` names fields and their types, which together must be unique."""
        sort = [{field: {"order": "asc", "unmapped_type": kind}} for field, kind in order.items()]
        request |= {"query": query, "sort": sort, "track_total_hits": False}
        request["filter_path"] = "took,hits.hits._source,hits.hits.fields,hits.hits.sort"
        while size := PAGE if limit is None else min(PAGE, limit):
            page = self.search(index, size=size, **request).get("hits", {}).get("hits", [])
            if page:
                yield page
            if len(page) < size:
                return
            request["search_after"] = page[-1]["sort"]
            limit = None if limit is None else limit - size

    def scroll(self, index: str, query: Json) -> Iterator[Json]:
        """Every hit, for documents that have no unique field to page by."""
        answer = self.search(index, query=query, size=PAGE, sort="_doc", scroll="5m")
        while page := answer["hits"]["hits"]:
            yield from page
            answer = self.call(self.client.scroll, scroll_id=answer["_scroll_id"], scroll="5m")
            if answer["_shards"]["failed"]:
                raise InfrastructureError(f"the store {self.url} lost a shard of {index} while it was read")
        if "_scroll_id" in answer:
            self.call(self.client.options(ignore_status=404).clear_scroll, scroll_id=answer["_scroll_id"])

    def buckets(self, index: str, query: Json, fields: Sequence[str], **inner: Json) -> Iterator[Json]:
        """A bucket for each combination of the fields' values, with the `inner` aggregations."""
        sources = [{field: {"terms": {"field": field, "missing_bucket": True}}} for field in fields]
        composite: Json = {"sources": sources, "size": PAGE}
        while True:
            answer = self.search(
                index, query=query, size=0, aggs={"all": {"composite": composite, "aggs": inner}}
            )
            found = answer.get("aggregations", {}).get("all", {"buckets": []})
            yield from found["buckets"]
            if len(found["buckets"]) < PAGE:
                return
            composite["after"] = found["after_key"]

    def by_query(self, method: str, index: str, query: Json, **request: Any) -> None:
        """Update or delete all that matches. The change must keep a document from matching again."""
        change = getattr(self.client.options(request_timeout=None), f"{method}_by_query")
        while self.any(index, query):
            answer = self.call(change, index=index, query=query, conflicts="proceed", refresh=True, **request)
            if answer["failures"]:
                raise InfrastructureError(f"the store {self.url} can't {method}: {answer['failures'][0]}")

    def _explain(self, error: ApiError | TransportError) -> OpsweepError:
        if isinstance(error, TransportError):
            why = hide_secrets(str(error.errors[-1] if error.errors else error.message))
            if isinstance(error, elasticsearch.SSLError):
                return InputError(
                    f"can't trust the store {self.url}: {error.message}; "
                    "ELASTIC_CA_CERTS names the file of a private certificate authority"
                )
            why = "no answer in time" if isinstance(error, elasticsearch.ConnectionTimeout) else why
            return InfrastructureError(f"the store {self.url} failed: {why.rpartition('): ')[2]}")
        status, said = error.meta.status, error.body.get("error") if isinstance(error.body, dict) else None
        why = _reason(said) if isinstance(said, dict) else f"HTTP status {status}"
        if status == 401:
            return InputError(
                f"the store {self.url} refused the credentials: "
                "set ELASTIC_USERNAME and ELASTIC_PASSWORD, or ELASTIC_API_KEY"
            )
        if "media_type_header_exception" in why:
            return InputError(f"{self.url} needs the `elasticsearch` client of its own major version")
        if status < 500 and status != 429 and not isinstance(said, dict):
            return InputError(f"{self.url} is not an Elasticsearch server ({why})")
        return (InputError if status == 403 else InfrastructureError)(f"the store {self.url} failed: {why}")


def _credentials(address: Address) -> Json:
    user = address.user or os.environ.get("ELASTIC_USERNAME", "")
    password = address.password or os.environ.get("ELASTIC_PASSWORD", "")
    if not address.user and (key := os.environ.get("ELASTIC_API_KEY", "").strip()):
        return {"api_key": key}
    if bool(user) != bool(password):
        raise InputError(f"Elasticsearch needs {'ELASTIC_PASSWORD' if user else 'ELASTIC_USERNAME'} as well")
    return {"basic_auth": (user, password)} if user else {}


def _verified_tls() -> Json:
    authority = os.environ.get("ELASTIC_CA_CERTS") or None
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise InputError(f"can't read ELASTIC_CA_CERTS, {authority}: {error.strerror}") from None
    # On since Python 3.13, it refuses the authorities that Elasticsearch makes: they state no key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return {"ssl_context": context}


def _target(write: Write) -> Json:
    target: Json = {"_index": write.index_name, "_id": write.id}
    return target | {"retry_on_conflict": 10} if write.action == "update" else target


def _by_size(positions: list[int], lines: list[bytes]) -> Iterator[list[int]]:
    part: list[int] = []
    size = 0
    for at in positions:
        part.append(at)
        size += len(lines[at])
        if size >= _BULK_BYTES or at == positions[-1]:
            yield part
            part, size = [], 0


def _reason(error: Json) -> str:
    cause = (error.get("root_cause") or [error])[0]
    return hide_secrets(f"{error.get('type')}: {cause.get('reason')}")


def _wait(pause: float) -> None:
    """Not all runners may come back at the same moment. The generator is not the one that sweeps seed."""
    time.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))
