# A stage of your own: a picture of every model that is scored.

rule contact_sheet:
    input:
        model=model,
        script=workflow.source_path("contact_sheet.py"),
    output:
        "<results>/{strategy}/seed{seed}/task{task}/sheet.png",
    log:
        "<logs>/{strategy}/seed{seed}/task{task}/sheet.log",
    shell:
        "python {input.script:q} {input.model:q} {output:q} 2> {log:q}"


study.targets += study.scored(rules.contact_sheet.output[0])
