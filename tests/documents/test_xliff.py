from collections import Counter

import pytest
from hypothesis import given, settings
from lxml import etree

from kerasmt.errors import UserError
from tests.documents.samples import ANY_OUTPUT, opened, texts, translated, xliff_1, xliff_2

REVIEW = 'state="needs-review-translation"'
REVIEW_2 = 'state="translated" subState="kerasmt:needs-review"'
CODES = (
    'Press <g id="a" ctype="bold">the <bpt id="b">&lt;i></bpt>red<ept id="b">&lt;/i></ept></g> '
    '<ph id="c">%s</ph> &amp; <mrk mtype="protected">Acme</mrk>'
)


def unit(source, rest="", attributes=""):
    return f'<trans-unit id="1"{attributes}><source>{source}</source>{rest}</trans-unit>'


def segment(source, rest="", attributes=""):
    return f"<segment{attributes}><source>{source}</source>{rest}</segment>"


def test_a_new_target_follows_its_source_and_nothing_else_changes():
    content = xliff_1(
        "  <trans-unit id='1' my:note='a > b'>\n    <source>Café&#33;</source><!-- hm -->\n"
        "    <alt-trans><source>Other</source><target/></alt-trans>\n"
        "    <my:source>Foreign</my:source>\n  </trans-unit>"
    )
    target = f"</source>\n    <target {REVIEW}>CAFÉ!</target><!--"
    assert translated("a.xlf", content) == content.replace("</source><!--", target)


def test_inline_codes_are_numbered_and_follow_the_translation():
    content = xliff_1(unit(CODES))
    assert texts("a.xlf", content) == [
        'Press <g id="1">the <g id="2">red</g></g> <x id="3"/> &amp; <x id="4"/>'
    ]
    moved = '<x id="4"/> &amp; <x id="3"/> <g id="1"><g id="2">rot</g> & <b></g>'
    assert (
        '<mrk mtype="protected">Acme</mrk> &amp; <ph id="c">%s</ph> <g id="a" ctype="bold">'
        '<bpt id="b">&lt;i></bpt>rot<ept id="b">&lt;/i></ept> &amp; &lt;b&gt;</g></target>'
    ) in translated("a.xlf", content, model=lambda _: moved)


def test_text_without_codes_reaches_the_model_unescaped():
    content = xliff_1(unit("<![CDATA[<b>Fish</b> & ]]>chips"))
    assert texts("a.xlf", content) == ["<b>Fish</b> & chips"]
    assert ">&lt;b&gt;FISH&lt;/b&gt; &amp; CHIPS</target>" in translated("a.xlf", content)


@pytest.mark.parametrize(
    ("rest", "attributes", "state"),
    [
        ("", "", "untranslated"),
        ("<target/>", "", "untranslated"),
        ('<target state="new">Open</target>', "", "untranslated"),
        ('<target state="needs-translation">Auf</target>', "", "fuzzy"),
        (f"<target {REVIEW}>Auf</target>", "", "fuzzy"),
        ('<target state-qualifier="fuzzy-match">Auf</target>', "", "fuzzy"),
        ("<target>Open</target>", "", "finished"),
        ('<target state="final">Auf</target>', ' approved="yes"', "finished"),
        ("", ' translate="no"', "protected"),
    ],
)
def test_states_decide_what_is_filled(rest, attributes, state):
    content = xliff_1(unit("Open", rest, attributes))
    assert [one.state for one in opened("a.xlf", content).units()] == [state]
    done = xliff_1(unit("Open", f"<target {REVIEW}>OPEN</target>", attributes.replace("yes", "no")))
    ranks = ["untranslated", "fuzzy", "finished", "protected"]
    for rank, redo in enumerate(("none", "fuzzy", "all")):
        assert translated("a.xlf", content, redo) == (
            done if ranks.index(state) <= rank else content
        )


@pytest.mark.parametrize(
    ("rest", "attributes", "state"),
    [
        ("<target>Auf</target>", "", "finished"),
        ("<target>Auf</target>", ' state="translated"', "finished"),
        ("<target>Auf</target>", f" {REVIEW_2}", "fuzzy"),
        ("<target>Auf</target>", ' state="initial"', "fuzzy"),
        ("<target>Open</target>", ' state="initial"', "untranslated"),
    ],
)
def test_states_of_version_2(rest, attributes, state):
    content = xliff_2(f'<unit id="1">{segment("Open", rest, attributes)}</unit>')
    assert [one.state for one in opened("a.xlf", content).units()] == [state]


def test_translate_no_is_inherited_and_can_be_overruled():
    units = unit("Kept") + unit("Changed", attributes=' translate="yes"')
    assert texts("a.xlf", xliff_1(f'<group translate="no">{units}</group>')) == ["Changed"]


def test_an_annotation_protects_text_across_segments():
    segments = [
        segment('One <sm id="m" translate="no"/>two'),
        segment('three <mrk id="n" translate="yes">four</mrk>'),
        segment('five<em startRef="m"/> six'),
    ]
    result = translated("a.xlf", xliff_2(f'<unit id="1">{"".join(segments)}</unit>'))
    targets = etree.fromstring(result).iter("{*}target")
    assert ["".join(one.itertext()) for one in targets] == ["ONE two", "three FOUR", "five SIX"]


def test_version_2_keeps_order_and_data_and_gains_its_target_language():
    data = '<originalData><data id="d">[b]</data></originalData>'
    source = '<pc id="1" dataRefStart="d">One</pc><cp hex="0001"/>'
    shouted = source.replace("One", "ONE")

    def file(first, second, marks, languages):
        inside = segment(source, first, marks) + "<ignorable><source> </source></ignorable>"
        return xliff_2(
            f'<unit id="1">{data}{inside}{segment("Two", second, marks)}</unit>', languages
        )

    assert translated(
        "a.xlf", file('<target order="3"/>', '<target order="1"/>', "", 'srcLang="en"')
    ) == file(
        f'<target order="3">{shouted}</target>',
        '<target order="1">TWO</target>',
        f" {REVIEW_2}",
        'srcLang="en" trgLang="de"',
    )


def test_a_segmented_source_is_translated_by_segment():
    def marks(first, second):
        mark = '<mrk mtype="seg" mid="{}">{}</mrk>'.format
        return f'<g id="1">{mark(1, first)} {mark(2, second)}</g>'

    def file(target):
        divided = f"<seg-source>{marks('One.', 'Two.')}</seg-source>"
        return xliff_1(unit('<g id="1">One. Two.</g>', divided + target))

    assert texts("a.xlf", file("")) == ["One.", "Two."]
    for target in ("", "<target/>"):
        expected = file(f"<target {REVIEW}>{marks('ONE.', 'TWO.')}</target>")
        assert translated("a.xlf", file(target)) == expected
    half = file(f"<target>{marks('Eins.', '')}</target>").replace('"2"></mrk>', '"2"/>')
    assert translated("a.xlf", half) == file(f"<target {REVIEW}>{marks('Eins.', 'TWO.')}</target>")
    assert texts("a.xlf", file("<target>Eins und zwei.</target>")) == []


@pytest.mark.parametrize(
    "codes",
    [
        ('<ph id="1" canReorder="firstNo"/>', '<ph id="2" canReorder="no"/>'),
        ('<ec id="1" isolated="yes"/>', '<sc id="2" isolated="yes"/>'),
    ],
)
def test_codes_that_may_not_move_keep_their_order(codes):
    document = opened("a.xlf", xliff_2(f'<unit id="1">{segment("a{}b{}c".format(*codes))}</unit>'))
    content, problems = document.fill(['A<x id="2"/>B<x id="1"/>C'])
    assert "<target>A{}B{}C</target>".format(*codes) in content.decode()
    assert list(problems) == [0]


def test_indentation_is_no_line_break_unless_space_is_preserved():
    source = "\n  One\n  two\nthree\n "
    assert texts("a.xlf", xliff_1(unit(source))) == ["One two\nthree"]
    preserved = xliff_1(unit(source)).replace("<source>", '<source xml:space="preserve">')
    target = f'<target xml:space="preserve" {REVIEW}>{source.upper()}</target>'
    assert target in translated("a.xlf", preserved)


def test_a_prefix_for_the_core_namespace_is_used_for_the_target_too():
    content = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de">
        <x:file><x:unit><x:segment><x:source>a</x:source></x:segment></x:unit></x:file></x:xliff>"""
    assert "</x:source><x:target>A</x:target>" in translated("a.xlf", content)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16-be"),
        lambda text: text.replace("UTF-8", "utf-16").encode(),
        lambda text: text.replace("UTF-8", "ISO-8859-1").encode("latin-1", "xmlcharrefreplace"),
    ],
)
def test_encoding_and_line_ends_stay(save):
    content = xliff_1(unit("Café 😀\nand 日本") + "\n" + unit("é", "<target/>"))
    assert translated("a.xlf", save(content)) == save(translated("a.xlf", content))


def test_entities_are_neither_fetched_nor_expanded(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    doctype = (
        f'<!DOCTYPE xliff [<!ENTITY out SYSTEM "{tmp_path}/secret"><!ENTITY e0 "ha">{laughs}]>'
    )
    content = xliff_1(unit("Say &out; and &e10;")).replace("<xliff", doctype + "<xliff")
    assert texts("a.xlf", content) == ['Say <x id="1"/> and <x id="2"/>']
    assert ">SAY &out; AND &e10;</target>" in translated("a.xlf", content)
    with pytest.raises(UserError, match="amplification"):
        opened("a.xlf", content.replace('original="app"', 'original="&e10;"'))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (xliff_1(unit("a & b")), "line 4, column .*not well-formed"),
        (xliff_1(unit("a"))[:-9], "not well-formed"),
        (xliff_1('<trans-unit id="1"/>'), "line 4: this <trans-unit> has no <source>"),
        (xliff_1(unit("<g>" * 999 + "</g>" * 999)), "nested more than"),
        ("<tmx/>", "this is not XLIFF"),
        ("", "not well-formed"),
    ],
    ids=range(6),
)
def test_a_broken_file_is_refused(content, message):
    with pytest.raises(UserError, match=message):
        opened("a.xlf", content)


def nesting(element):
    """Each element inside this one, with its attributes and those of its parent."""
    return Counter(
        (one.tag, str(one.attrib), one.getparent() is element or str(one.getparent().attrib))
        for one in element.iterdescendants("*")
    )


@settings(derandomize=True, deadline=None, max_examples=300)
@given(ANY_OUTPUT, ANY_OUTPUT)
def test_whatever_a_model_writes_each_code_stands_once_in_sound_xml(first, second):
    for output in (
        f"a{first}",
        f'<g id="1">{first}<g id="2"></g></g><x id="3"/>{second}<x id="4"/>',
    ):
        result = translated("a.xlf", xliff_1(unit(CODES)), model=lambda _, text=output: text)
        source, target = etree.fromstring(result.encode()).find(".//{*}trans-unit")
        assert nesting(target) == nesting(source)
        assert [one.tag[-3:] for one in target.iter("{*}bpt", "{*}ept")] == ["bpt", "ept"]
