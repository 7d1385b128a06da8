#!/bin/bash
#SBATCH --nodes=4 --ntasks-per-node=1 --cpus-per-task=16 --time=02:00:00
# Replace ib0 with your private interface. For GPUs, add #SBATCH --gpus-per-task=1,
# --resources "GPU=1" and --device gpu. This has not been run on a Slurm cluster.

dask scheduler --interface ib0 --no-dashboard --scheduler-file scheduler.json &
until [ -s scheduler.json ]; do sleep 1; done

srun env XDG_CACHE_HOME="/tmp/$USER-cache" dask worker --scheduler-file scheduler.json \
    --interface ib0 --no-dashboard --nthreads 16 &

address=$(python -c 'import json; print(json.load(open("scheduler.json"))["address"])')
kerneldiff history ejkernel --scheduler "$address" --jobs 64
