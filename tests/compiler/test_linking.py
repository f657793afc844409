"""Machine code must load wherever the system finds room for it."""

import subprocess
import sys

SCRIPT = """
import mmap, posterity
def gradient(shape):
    model = posterity.stan(f"parameters {{ real a; }} model {{ target += {shape} * a - exp(a); }}")
    return model.prepare()[0].compile().log_density_gradient([0.0])[1][0]
gradient(2.5)
for number in range(4):
    # Small holes are filled, and single pages are then left free between mappings as large as a workspace's arena.
    kept = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(3000)]
    pairs = [(mmap.mmap(-1, (1 << 31) + 12345, flags=mmap.MAP_PRIVATE), mmap.mmap(-1, mmap.PAGESIZE)) for _ in range(6)]
    for _, page in pairs:
        page.close()
    assert gradient(number + 0.25) == number - 0.75
"""


def test_a_kernel_links_when_free_pages_lie_gigabytes_apart():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
