"""Times pointkern beside other libraries. `./dev bench --peers` sets them up and runs this."""
