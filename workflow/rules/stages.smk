# One rule for each stage that diffreplay/stages/ declares. `snakemake --list-rules` names them.
for stage in wiring.stages:

    rule:
        name:
            stage.rule
        wildcard_constraints:
            **wiring.constraints(stage),
        input:
            unpack(wiring.inputs(stage)),
        output:
            **wiring.outputs(stage),
        log:
            wiring.log(stage),
        params:
            command=wiring.command(stage),
        localrule: stage.is_local
        threads: wiring.threads(stage)
        resources:
            **wiring.resources(stage),
        priority: wiring.urgency(stage)
        conda:
            "../../environment.yml"
        shell:
            "{params.command} --log {log:q}"

    workflow.get_rule(stage.rule).docstring = stage.__doc__
