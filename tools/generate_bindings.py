"""Generates jitinterp/files/schema from the schemas in proto/.

Run it in an environment with `grpcio-tools==1.74.*`, which holds protoc 31.1. A later protoc
would raise the oldest protobuf runtime that can import the bindings.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROTOC = [sys.executable, "-m", "grpc_tools.protoc"]
VERSION = "libprotoc 31.1"


def main() -> None:
    found = subprocess.run([*PROTOC, "--version"], capture_output=True, text=True).stdout.strip()
    if found != VERSION:
        sys.exit(f"this needs {VERSION}, not {found or 'none'}: pip install 'grpcio-tools==1.74.*'")
    schemas = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("proto/**/*.proto"))
    options = ["--proto_path=proto", "--python_out=.", "--pyi_out=."]
    subprocess.run([*PROTOC, *options, *schemas], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
