"""Stage 3: the year's model, and its scores at held-out monitors."""


rule fit:
    input:
        grid=GRID,
        monitors=step("{year}/clean"),
        layers=lambda w: plan.layers(w.year),
        satellite=lambda w: plan.satellite(w.year),
        aod_model=lambda w: plan.stage2(w.year, "fit_aod"),
        imputed=step("{year}/impute"),
    output:
        step("{year}/fit"),
    log:
        log_of("{year}/fit"),
    benchmark:
        benchmark_of("{year}/fit")
    threads: threads_of("fit")
    resources:
        **needs("fit"),
    params:
        recipe=recipe("fit"),
    script:
        "../../scripts/fit.py"


rule validate:
    input:
        grid=GRID,
        monitors=step("{year}/clean"),
        layers=lambda w: plan.layers(w.year),
        satellite=lambda w: plan.satellite(w.year),
        aod_model=lambda w: plan.stage2(w.year, "fit_aod"),
        imputed=step("{year}/impute"),
    output:
        step("{year}/validate"),
    log:
        log_of("{year}/validate"),
    benchmark:
        benchmark_of("{year}/validate")
    # It is long, and should not be left running alone at the end.
    priority: 1
    threads: threads_of("validate")
    resources:
        **needs("validate"),
    params:
        recipe=recipe("validate"),
    script:
        "../../scripts/validate.py"
