#!/usr/bin/env bash
# Starts Ray on the job's nodes, and trains. Submit it with Algatross's environment active:
#
#   sbatch examples/cluster/slurm.sbatch CONFIG NAME
#
# A job that is requeued, or submitted again, goes on from the run's last checkpoint.
#SBATCH --job-name=algatross
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@60
set -euo pipefail
config=$1 name=$2

export RAY_USAGE_STATS_ENABLED=0
# Whoever can reach Ray's ports can run code on it, unless it asks for a token.
export RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export RAY_AUTH_TOKEN

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((6380 + SLURM_JOB_ID % 1000))
address="$(hostname --ip-address | awk '{print $1}'):$port"
start_on() {
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

# This script runs on the first node, which is the head.
start_on "${nodes[0]}" --head --port="$port" --include-dashboard=false
for node in "${nodes[@]:1}"; do start_on "$node" --address="$address"; done
timeout 600 python - "$address" "${#nodes[@]}" <<'END'
import sys, time, ray
ray.init(sys.argv[1])
while len(ray.nodes()) < int(sys.argv[2]):
    time.sleep(1)
END

# With exec, Slurm's SIGTERM reaches the driver, which saves and stops. Ray ends with the job.
exec algatross train "$config" --resume --set "ray.address='$address'" --set "experiment_name=$name"
