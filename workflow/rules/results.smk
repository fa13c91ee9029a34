"""The cube is written in the work folder and moved into `results/` only when whole."""


rule assemble:
    input:
        grid=GRID,
        monitors=step("{year}/clean"),
        imputed=step("{year}/impute"),
        model=step("{year}/fit"),
        validation=step("{year}/validate"),
        aod_model=lambda w: plan.stage2(w.year, "fit_aod"),
        layers=lambda w: plan.layers(w.year),
        sources=lambda w: plan.sources(w.year),
        chunks=lambda w: [step(f"{w.year}/reconstruct/{chunk}") for chunk in plan.chunks(w.year)],
        filled_aod=lambda w: plan.stage2(w.year, *(f"fill_aod/{chunk}" for chunk in plan.chunks(w.year))),
    output:
        step("{year}/assemble"),
    log:
        log_of("{year}/assemble"),
    benchmark:
        benchmark_of("{year}/assemble")
    threads: threads_of("assemble")
    resources:
        **needs("assemble"),
    params:
        recipe=recipe("assemble"),
    script:
        "../../scripts/assemble.py"


rule install:
    input:
        built=step("{year}/assemble"),
    output:
        step("{year}/install"),
    log:
        log_of("{year}/install"),
    benchmark:
        benchmark_of("{year}/install")
    localrule: True
    threads: threads_of("install")
    resources:
        **needs("install"),
    params:
        recipe=recipe("install"),
    script:
        "../../scripts/install.py"


rule report:
    input:
        grid=GRID,
        years=[step(f"{year}/install") for year in YEARS],
    output:
        step("report"),
        update(str(REPORT)),
    log:
        log_of("report"),
    benchmark:
        benchmark_of("report")
    localrule: True
    threads: threads_of("report")
    resources:
        **needs("report"),
    params:
        recipe=lambda wildcards: Status(plan).report_recipe(YEARS),
    script:
        "../../scripts/report.py"
