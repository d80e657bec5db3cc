"""Writes a GIF of each island and mainland: viz_moaim_island.py experiment_config [num_episodes]"""

from algatross.cli import run
from algatross.cli.visualize import app

if __name__ == "__main__":
    run(app, None)
