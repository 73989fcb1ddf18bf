"""``python -m benchmarks [WORKLOAD ...]``."""

import argparse
import sys

from benchmarks import tables
from benchmarks.measure import Failed
from benchmarks.needs import Unavailable, need_module
from benchmarks.results import Options


def _arguments(argv, workloads):
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time Separatrix beside its peers."
    )
    parser.add_argument(
        "names", nargs="*", metavar="WORKLOAD", help=f"default: all of {', '.join(workloads)}"
    )
    parser.add_argument("--ours-only", action="store_true", help="skip the peers")
    parser.add_argument("--calibrate", action="store_true", help="find each peer's loosest tolerance again")
    parser.add_argument("--write", action="store_true", help="put the results in docs/benchmarks.md")
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.names if name not in workloads]:
        parser.error(f"no workload is called {unknown[0]!r}. Choose from: {', '.join(workloads)}")
    if arguments.ours_only and (arguments.write or arguments.calibrate):
        parser.error("--write and --calibrate need the peers. Leave out --ours-only.")
    return arguments


def run(workloads, options):
    """Print each result as it comes. Return those in which ours was timed, and whether anything crashed."""
    results, crashed = {}, False
    for name, workload in workloads.items():
        print(f"\n{name}", flush=True)
        try:
            result = workload(options)
        except (Unavailable, Failed) as error:
            print(f"  not run: {error}", flush=True)
            crashed |= isinstance(error, Failed)
            continue
        print(tables.console(result), flush=True)
        if result.ours:
            results[name] = result
        else:
            crashed = True
    return results, crashed


def main(argv=None):
    try:
        need_module("pandas", '".[bench]"')
    except Unavailable as error:
        sys.exit(str(error))
    from benchmarks.publish import publish
    from benchmarks.suites import discover

    workloads = discover()
    arguments = _arguments(argv, workloads)
    options = Options(arguments.ours_only, arguments.calibrate, curves=arguments.write)
    chosen = {name: workloads[name] for name in arguments.names or workloads}
    results, crashed = run(chosen, options)
    missed = [name for name, result in results.items() if not all(each.met for each in result.targets)]
    print(f"\n{len(results)} of {len(chosen)} workloads ran. Missed a target: {', '.join(missed) or 'none'}.")
    if arguments.write and results:
        publish(results, workloads)
    return int(crashed or not results)


if __name__ == "__main__":
    sys.exit(main())
