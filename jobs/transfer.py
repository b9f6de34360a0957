"""`raytst transfer` as a job: ray job submit -- python jobs/transfer.py MODEL --to STYLE ..."""

from raytst.cli.jobs import main

if __name__ == "__main__":
    main("transfer")
