"""Stage 1: PM2.5 at the site-days that have only PM10."""


rule impute:
    input:
        monitors=step("{year}/clean"),
    output:
        step("{year}/impute"),
    log:
        log_of("{year}/impute"),
    benchmark:
        benchmark_of("{year}/impute")
    group:
        "monitors_{year}"
    # Stage 3 waits for it, so it goes before the chunks of stage 2.
    priority: 1
    threads: threads_of("impute")
    resources:
        **needs("impute"),
    params:
        recipe=recipe("impute"),
    script:
        "../../scripts/impute.py"
