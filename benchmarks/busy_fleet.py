"""The recipe for full clusters, against a simulated queue. The code that asks for holds is real.

python -m benchmarks.busy_fleet [NODES...]
"""

import argparse

from tests.schedulers.simulated import DAY, GPUS, HOUR, Cluster, all_the_time

_COLUMNS = (
    "Nodes",
    "Verified by day 7",
    "Lowest share verified within 7 days, days 7 to 14",
    "In holds",
    "Idle for holds: share, GPU-hours a day",
    "Pending holds: mean, most",
    "Holds a day: submitted, started",
)


def simulated(size, days, seed):
    cluster = Cluster(size, seed)
    shares = [cluster.share_verified(7 * DAY) for day in all_the_time(cluster, days) if day >= 7]
    fleet_s = size * GPUS * days * DAY
    return (
        f"{size:,}",
        f"{shares[0]:.2%}",
        f"{min(shares):.2%}",
        f"{cluster.held_gpu_s / fleet_s:.3%}",
        f"{cluster.idle_gpu_s / fleet_s:.4%}, {cluster.idle_gpu_s / HOUR / days:,.1f}",
        f"{cluster.pending_hold_s / (days * DAY):.1f}, {cluster.most_pending}",
        f"{cluster.holds_submitted / days:,.0f}, {cluster.holds_started / days:,.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=[1200, 10000])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"| {' | '.join(_COLUMNS)} |\n{'|--:' * len(_COLUMNS)}|")
    for size in arguments.nodes:
        print(f"| {' | '.join(simulated(size, 14, arguments.seed))} |", flush=True)


if __name__ == "__main__":
    main()
