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
    threads: threads_of("impute")
    resources:
        **needs("impute"),
    params:
        recipe=recipe("impute"),
    script:
        "../../scripts/impute.py"
