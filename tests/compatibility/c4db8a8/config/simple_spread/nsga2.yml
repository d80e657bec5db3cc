# NSGA-II on the mainland of moaim.yml.
extends: moaim.yml
algorithm: nsga2
mainland_iterations: 10
selection: {episodes: 16}
policy: {hidden: []}  # Without gradients, a linear policy learns faster here than a deep one.
