"""Each source, from its own files to our names, units and days."""


rule grid:
    input:
        download=plan.download(STATIC, "grid", "boundary"),
    output:
        step("static/grid"),
    log:
        log_of("static/grid"),
    benchmark:
        benchmark_of("static/grid")
    localrule: True
    threads: threads_of("grid")
    resources:
        **needs("grid"),
    params:
        recipe=recipe("grid"),
        context=context("grid"),
    script:
        "../../scripts/grid.py"


rule read_monitors:
    input:
        grid=GRID,
        download=lambda w: plan.download(w.year, "monitors", w.name),
    output:
        step("{year}/monitors/{name}"),
    log:
        log_of("{year}/monitors/{name}"),
    benchmark:
        benchmark_of("{year}/monitors/{name}")
    group:
        "monitors_{year}"
    threads: threads_of("read_monitors")
    resources:
        **needs("read_monitors"),
    params:
        recipe=recipe("read_monitors"),
        context=context("read_monitors"),
    script:
        "../../scripts/read_monitors.py"


rule clean:
    input:
        grid=GRID,
        readings=lambda w: plan.readings(w.year),
    output:
        step("{year}/clean"),
    log:
        log_of("{year}/clean"),
    benchmark:
        benchmark_of("{year}/clean")
    group:
        "monitors_{year}"
    threads: threads_of("clean")
    resources:
        **needs("clean"),
    params:
        recipe=recipe("clean"),
        context=context("clean"),
    script:
        "../../scripts/clean.py"


rule read_predictor:
    input:
        grid=GRID,
        download=lambda w: plan.download(w.scope, "predictors", w.name),
    output:
        step("{scope}/predictors/{name}"),
    log:
        log_of("{scope}/predictors/{name}"),
    benchmark:
        benchmark_of("{scope}/predictors/{name}")
    threads: threads_of("read_predictor")
    resources:
        **needs("read_predictor"),
    params:
        recipe=recipe("read_predictor"),
        context=context("read_predictor"),
    script:
        "../../scripts/read_predictor.py"


rule read_satellite:
    input:
        grid=GRID,
        download=lambda w: plan.download(w.year, "predictors", w.name),
    output:
        step("{year}/satellite/{name}"),
    log:
        log_of("{year}/satellite/{name}"),
    benchmark:
        benchmark_of("{year}/satellite/{name}")
    threads: threads_of("read_satellite")
    resources:
        **needs("read_satellite"),
    params:
        recipe=recipe("read_satellite"),
        context=context("read_satellite"),
    script:
        "../../scripts/read_satellite.py"


rule surroundings:
    input:
        layers=lambda w: plan.static_layers(w.scope),
    output:
        step("{scope}/surroundings"),
    log:
        log_of("{scope}/surroundings"),
    benchmark:
        benchmark_of("{scope}/surroundings")
    localrule: True
    threads: threads_of("surroundings")
    resources:
        **needs("surroundings"),
    params:
        recipe=recipe("surroundings"),
    script:
        "../../scripts/surroundings.py"
