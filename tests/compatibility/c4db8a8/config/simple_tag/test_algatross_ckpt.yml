# Resumes a run. Put its folder here, such as experiments/c53d9dd7,
# or pass --set checkpoint_folder=experiments/c53d9dd7.
checkpoint_folder: PUT_A_RUN_FOLDER_HERE

# Any other key overrides the run's own config.
epochs: 12

# Going on from an earlier epoch starts a new run, and leaves the old one as it is.
# resume_epoch: 2
