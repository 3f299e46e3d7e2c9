import json
import os
import subprocess
import sys


def test_the_cache_is_private_and_a_damaged_entry_is_replaced(tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JAX_COMPILATION")}
    command = [sys.executable, "-m", "jaxmc", "sample", "hypercube", "9", "--steps", "30", "--seed", "0", "--json"]

    def run():
        done = subprocess.run(command, env=environment | {"XDG_CACHE_HOME": str(tmp_path)}, capture_output=True)
        assert done.returncode == 0 and not done.stderr
        return json.loads(done.stdout)["samples"]

    first, folder = run(), tmp_path / "jaxmc"
    assert folder.stat().st_mode & 0o077 == 0
    (entry,) = folder.glob("*advance*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert run() == first
    assert entry.stat().st_size > 100
