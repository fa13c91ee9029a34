"""Stage 2: the satellite's gaps, filled from CAMS."""


rule fit_aod:
    input:
        grid=GRID,
        satellite=lambda w: plan.satellite(w.year),
        model_aod=lambda w: plan.model_aod(w.year),
    output:
        step("{year}/fit_aod"),
    log:
        log_of("{year}/fit_aod"),
    benchmark:
        benchmark_of("{year}/fit_aod")
    # It takes every core, so a small job that went first would run alone.
    priority: 2
    threads: threads_of("fit_aod")
    resources:
        **needs("fit_aod"),
    params:
        recipe=recipe("fit_aod"),
    script:
        "../../scripts/fit_aod.py"


rule fill_aod:
    input:
        grid=GRID,
        satellite=lambda w: plan.satellite(w.year),
        aod_model=step("{year}/fit_aod"),
    output:
        step("{year}/fill_aod/{chunk}"),
    log:
        log_of("{year}/fill_aod/{chunk}"),
    benchmark:
        benchmark_of("{year}/fill_aod/{chunk}")
    threads: threads_of("fill_aod")
    resources:
        **needs("fill_aod"),
    params:
        recipe=recipe("fill_aod"),
        context=context("fill_aod"),
    script:
        "../../scripts/fill_aod.py"
