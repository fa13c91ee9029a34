"""Stage 4: every cell and day, in chunks of days that survive a killed run."""


rule reconstruct:
    input:
        grid=GRID,
        model=step("{year}/fit"),
        layers=lambda w: plan.layers(w.year),
        filled_aod=lambda w: plan.stage2(w.year, f"fill_aod/{w.chunk}"),
    output:
        step("{year}/reconstruct/{chunk}"),
    log:
        log_of("{year}/reconstruct/{chunk}"),
    benchmark:
        benchmark_of("{year}/reconstruct/{chunk}")
    threads: threads_of("reconstruct")
    resources:
        **needs("reconstruct"),
    params:
        recipe=recipe("reconstruct"),
        context=context("reconstruct"),
    script:
        "../../scripts/reconstruct.py"
