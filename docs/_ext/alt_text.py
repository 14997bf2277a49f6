"""Give every plot a text for readers who cannot see it, which would otherwise be its file's path.

A cell describes its own plot with the option `:mystnb: {image: {alt: "..."}}`. Any other plot is
named after its section.
"""

from docutils import nodes


def name_plots(app, doctree: nodes.document) -> None:
    for image in doctree.findall(nodes.image):
        if "alt" in image:
            continue
        section = image.parent
        while not isinstance(section, nodes.section | nodes.document):
            section = section.parent
        image["alt"] = f"A plot for the section “{section.next_node(nodes.title).astext()}”"


def setup(app):
    app.connect("doctree-read", name_plots)
    return {"parallel_read_safe": True}
