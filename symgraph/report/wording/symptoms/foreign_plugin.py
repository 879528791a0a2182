from symgraph.faults.symptoms.foreign_plugin import ForeignPlugin
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(symptom: ForeignPlugin, words: Words) -> Wording:
    who, whom = words.who(symptom.plugin), words.who(symptom.other_host)
    assert symptom.run
    return Wording(
        [
            f"{who} makes {whom} open a plugin that is not its own",
            f"Its import sets {symptom.variable}, which leads to {words.file(symptom.plugin)}. "
            f"That plugin needs {words.path(symptom.own_host)}, a second copy of "
            f"{words.file(symptom.other_host)}.",
            f"After {words.order(symptom.run)}, {symptom.task} fails.",
        ],
        f"replace {who} with a build that has no such plugin, often called headless, or run "
        f'`os.environ.pop("{symptom.variable}")` after importing it',
        [(symptom.own_host, "is the plugin's host"), (symptom.other_host, "opens the plugin")],
    )
