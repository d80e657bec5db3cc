#!/usr/bin/env bash
# Trains on a running cluster through Ray Jobs, so that the run outlives this terminal.
#
#   RAY_API_SERVER_ADDRESS=http://HEAD:8265 examples/cluster/ray_job.sh CONFIG NAME LOG_DIR
#
# Ray also needs the cluster's token, as RAY_AUTH_TOKEN or in ~/.ray/auth_token.
# The working directory, with your config and modules, is uploaded. The driver runs on the head, so
# LOG_DIR is an absolute path there. The same command goes on with a run that has stopped.
set -euo pipefail
config=$1 name=$2 log_dir=$3

ray job submit --working-dir . -- \
    algatross train "$config" --resume \
    --set ray.address=auto --set "experiment_name=$name" --set "log_dir=$log_dir"
