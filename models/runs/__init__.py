"""What every long job needs. This imports nothing, so that `rmat-cl --help` stays quick.

folder        the run folder, and the description that says which job it holds
records       JSON files with a format number, checked by pydantic
validation    limits for fields, and pydantic's reports as one line
fingerprint   a hash of a job's inputs
loop          jobs that go step by step: resuming, Ctrl-C, divergence
pieces        jobs of independent pieces
ranks         sharing work among MPI ranks
interrupts    Ctrl-C between steps
progress      the progress bar
terminal      keeping control characters off the terminal
limits        refusing work that cannot fit in memory
outputs       the files that a command writes for its user
"""
