"""The toolkit's validator, with codes and tokens kept by `grants`. Each `request` is oauthlib's."""

from typing import Any

from django.utils.crypto import constant_time_compare
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error, InvalidGrantError

from codemode_platform.oauth import grants
from codemode_platform.oauth.clients import GRANT_TYPES
from codemode_platform.oauth.redirects import redirect_problem
from codemode_platform.oauth.resources import SCOPE, tenant_named_by
from tenants.models import ClientToken, Key


class Validator(OAuth2Validator):
    def _check_secret(self, provided: str, stored: str) -> bool:
        return constant_time_compare(provided and Key.digest_of(provided), stored)

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Any) -> bool:
        return not redirect_problem(redirect_uri) and super().validate_redirect_uri(client_id, redirect_uri, request)

    def validate_grant_type(self, client_id: str, grant_type: str, client: Any, request: Any) -> bool:
        return grant_type in GRANT_TYPES

    def validate_scopes(self, client_id: str, scopes: list[str], client: Any, request: Any) -> bool:
        """Clients ask for scopes of their own habit, such as offline_access. Each gets the one that there is."""
        request.scopes = [SCOPE]
        return True

    def get_original_scopes(self, refresh_token: str, request: Any) -> list[str]:
        return [SCOPE]

    def is_within_original_scope(self, scopes: list[str], refresh_token: str, request: Any) -> bool:
        return self.validate_scopes(request.client_id, scopes, request.client, request)

    def save_authorization_code(self, client_id: str, code: dict[str, str], request: Any) -> None:
        grants.allow(request.member, request.client, request.redirect_uri, code["code"], request.code_challenge)

    def validate_code(self, client_id: str, code: str, client: Any, request: Any) -> bool:
        return self._present(request, code, ClientToken.Kind.CODE)

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any) -> bool:
        return self._present(request, refresh_token, ClientToken.Kind.REFRESH)

    def _present(self, request: Any, secret: str, kind: str) -> bool:
        token = grants.find_token(request.client.client_id, secret, kind)
        if token is None or not token.grant.member.user.is_active:
            return False
        resources = [value for name, value in request.decoded_body if name == "resource" and value]
        if resources and tenant_named_by(resources) != token.grant.tenant.slug:
            raise CustomOAuth2Error("invalid_target", description="This grant is for another resource.")
        request.presented, request.presented_secret = token, secret
        request.user, request.scopes = token.grant.member.user, [SCOPE]
        return True

    def get_code_challenge(self, code: str, request: Any) -> str:
        return str(request.presented.grant.code_challenge)

    def get_code_challenge_method(self, code: str, request: Any) -> str:
        return "S256"

    def get_default_redirect_uri(self, client_id: str, request: Any) -> str:
        """OAuth 2.1 lets a token request leave it out, as PKCE binds the code."""
        if isinstance(token := getattr(request, "presented", None), ClientToken):
            return token.grant.redirect_uri
        return str(request.client.default_redirect_uri)

    def confirm_redirect_uri(self, client_id: str, code: str, redirect_uri: str, client: Any, request: Any) -> bool:
        if redirect_uri != request.presented.grant.redirect_uri:
            raise InvalidGrantError("The redirect_uri is not the one that this code was sent to.")
        return True

    def save_bearer_token(self, token: dict[str, Any], request: Any) -> None:
        issued = grants.exchange(request.presented, request.presented_secret)
        if issued is None:
            raise InvalidGrantError("This was used before, or revoked. Its grant has ended: authorize again.")
        token.update(issued)

    def invalidate_authorization_code(self, client_id: str, code: str, request: Any) -> None:
        """The exchange has spent it, in the transaction that stored the tokens."""

    def revoke_token(self, token: str, token_type_hint: str, request: Any) -> None:
        if found := grants.find_token(request.client.client_id, token, *ClientToken.Kind.values):
            grants.revoke_for_client(found.grant, "The client gave it up.")
