#!/usr/bin/env bash
# sbatch launch/slurm_job.sh --data=news.csv --workdir=runs/news
# Every node must see the data and the folder under the same paths. A job that is put back in the
# queue resumes.
#SBATCH --job-name=shorttext
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue

srun --kill-on-bad-exit python -m launch.train --distributed "$@"
