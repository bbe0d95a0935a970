"""What every long job needs: a run folder, ranks, progress and clean interrupts."""
