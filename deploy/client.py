"""Deploys the heat example, runs it, and fetches the picture that it draws.

The package `offhost_client` is generated from the agent's OpenAPI document:

    openapi-python-client generate --path agent/api/openapi.json --meta none
    OFFHOST_TOKEN=... PYTHONPATH=. python deploy/client.py target/guests/heat.wasm heat.png
"""

import hashlib
import io
import os
import sys
from pathlib import Path
from typing import TypeVar

from offhost_client import AuthenticatedClient
from offhost_client.api.deployments import deploy
from offhost_client.api.runs import get_file, invoke
from offhost_client.api.uploads import upload
from offhost_client.models import Definition, Finished, Invocation, Refusal
from offhost_client.types import File

Answer = TypeVar("Answer")


def accepted(answer: Answer | Refusal | None) -> Answer:
    """Returns the agent's answer, or exits with the reason for its refusal."""
    if isinstance(answer, Refusal):
        sys.exit(answer.error.message)
    if answer is None:
        sys.exit("the agent gave no answer")
    return answer


def main(module: Path, picture: Path) -> None:
    url = os.environ.get("OFFHOST_URL", "http://127.0.0.1:7410")
    client = AuthenticatedClient(url, token=os.environ["OFFHOST_TOKEN"])

    guest = module.read_bytes()
    digest = hashlib.sha256(guest).hexdigest()
    accepted(upload.sync(digest, client=client, body=File(io.BytesIO(guest))))
    accepted(deploy.sync("heat", client=client, body=Definition(module=digest)))

    invocation = Invocation(arguments=["plate.png", "500"])
    run = accepted(invoke.sync("heat", client=client, body=invocation, wait=True))
    if not isinstance(run, Finished) or run.exit_code != 0:
        sys.exit(f"run {run.id} has failed; `offhost logs {run.id}` shows its output")
    print(run.stdout, end="")

    file = accepted(get_file.sync(run.id, client=client, path="plate.png"))
    picture.write_bytes(file.payload.read())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
