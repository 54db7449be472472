"""Picks the adapter. Each SDK takes a second or two to import, so only the one in use is."""

from config.tables.models import ModelChoice
from kernel.models.base import Model


def adapter_for(choice: ModelChoice) -> Model:
    match choice.api:
        case "anthropic":
            from kernel.models.anthropic_messages import AnthropicMessages

            return AnthropicMessages(choice)
        case "openai":
            from kernel.models.openai_responses import OpenAIResponses

            return OpenAIResponses(choice)
        case "openai-chat":
            from kernel.models.openai_chat import OpenAIChat

            return OpenAIChat(choice)
