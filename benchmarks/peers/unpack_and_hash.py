"""The least that any tool must do: read and hash every file of these sdists. Writes nothing."""

import hashlib
import sys
import tarfile

digests = set()
for name in sys.argv[1:]:
    with tarfile.open(name) as archive:
        for member in archive:
            if member.isfile():
                digests.add(hashlib.sha256(archive.extractfile(member).read()).digest())
print(len(digests), "distinct files")
