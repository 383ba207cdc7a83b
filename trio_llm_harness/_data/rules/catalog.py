"""Every rule's name, with the usual cause and fix. A name means the same fault on every wire.

`{detail}` is filled from the fault.
"""

ADVICE = {
    "tool-call-without-result": (
        "Every tool call needs a result. If the tool was interrupted or raised, "
        "add an error result for the call, or leave the call out of the history."
    ),
    "tool-result-without-call": (
        "A result must follow the message that holds its call. Store the model's message before "
        "the results, and when trimming the history drop a call and its result together."
    ),
    "duplicate-tool-result": (
        "A call takes one result. If an interrupt records an error result, "
        "do not add the tool's own result as well."
    ),
    "tool-result-not-first": "Put the tool results before any other content of their turn.",
    "duplicate-tool-call-id": "Store each call once. A retried stream may have added it a second time.",
    "reused-tool-call-id": "Give each call in the history an id of its own.",
    "function-response-count": (
        "Answer all the calls of a turn in the one content that follows it, with one response for each."
    ),
    "tool-call-first": "Trim the history at a user message, never just before a call.",
    "tool-input-not-object": (
        "Send a call's input as an object. If the stream was cut inside it, drop the call."
    ),
    "server-call-without-result": (
        "Keep a hosted call together with its result block. If the result never came, drop the call."
    ),
    "server-result-without-call": "Keep a hosted tool's result together with the block that called it.",
    "null-content": "Leave a turn that produced nothing out of the history, or give it text.",
    "empty-messages": "Send at least one message beside the system text.",
    "missing-model": "Name the model. A setting that was not found may have left it None or empty.",
    "wrong-shape": "{detail} Another API may take this form, but this one does not.",
    "missing-max-tokens": "Send max_tokens, which has no default.",
    "empty-message": "Leave a turn that produced nothing out of the history.",
    "empty-parts": "Leave a turn that produced nothing out of the history.",
    "part-without-data": "Leave out parts that hold nothing.",
    "empty-tool-calls": "Leave out tool_calls when there are none.",
    "empty-text-block": "Drop empty text blocks. A stream that is cut before its first delta leaves one.",
    "blank-text-block": "Drop text blocks that hold only whitespace.",
    "trailing-whitespace": "Strip the end of the final assistant text, or add a user message after it.",
    "prefill-unsupported": "End the conversation with a user message.",
    "invalid-role": "Use the roles 'user' and 'model'. System text goes in systemInstruction.",
    "tool-name-pattern": "Rename the tool, using letters, digits, '_' and '-'.",
    "tool-choice-without-tools": "Leave out tool_choice when there are no tools.",
    "strict-schema": "List every property in 'required', and make the optional ones nullable.",
    "reasoning-without-following-item": (
        "Send a reasoning item together with the item that followed it, id included, or drop both."
    ),
    "item-without-reasoning": "Send back the reasoning item that came before this one, or drop its id.",
    "unstored-item": "With store=False, send a reasoning item back with its encrypted_content, or drop it.",
    "unstored-response": "A response made with store=False cannot be continued. Send the history in input.",
    "duplicate-item-id": "Store each item once.",
    "thinking-without-signature": (
        "Drop a thinking block whose stream was cut before its signature, and keep the signature of the rest."
    ),
    "thinking-altered": "Send thinking blocks back exactly as they came.",
    "thinking-last-block": "Leave a turn that was cut after its thinking out of the history.",
    "thinking-dropped": "During a tool loop, send the model's thinking blocks back with its calls.",
    "thinking-forced-tool": "Use tool_choice 'auto', or switch thinking off for this request.",
    "missing-thought-signature": "Send the model's parts back as they came, thoughtSignature included.",
    "invalid-thought-signature": "Send each thoughtSignature back unchanged.",
}
