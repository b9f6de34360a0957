"""`raytst sweep` as a job: ray job submit -- python jobs/sweep.py [CORPUS] [--out RUN] [--serve]"""

from raytst.cli.jobs import main

if __name__ == "__main__":
    main("sweep")
