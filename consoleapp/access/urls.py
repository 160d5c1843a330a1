from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.urls import path

from consoleapp.access import sign_in
from consoleapp.access import views as access_views
from consoleapp.access.roles import Role, needs
from consoleapp.audit import views
from ingest.apps import is_hosted

urlpatterns = [
    path("audit", views.audit, name="audit"),
    path("access", access_views.access, name="access"),
    path("access/users", access_views.add_user, name="add-user"),
    path("access/users/<pk>/role", access_views.set_role, name="set-role"),
    path("access/users/<pk>/password", access_views.reset_password, name="reset-password"),
    path("access/users/<pk>/disable", access_views.disable, name="disable-user"),
    path("access/users/<pk>/enable", access_views.enable, name="enable-user"),
    path("access/tokens", access_views.create_token, name="create-token"),
    path("access/tokens/<int:pk>/revoke", access_views.revoke_token, name="revoke-token"),
]
# A host has its own sign-in. A second one would get round its throttle or its second factor.
_signing_in = [
    path("password", needs(Role.VIEWER)(sign_in.ChangePassword.as_view()), name="password"),
    path("sign-in", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/<token>", sign_in.sign_in_link, name="sign-in-link"),
    path("first-admin/<token>", sign_in.first_admin, name="first-admin"),
    # Open, so that someone without a role can leave.
    path("sign-out", login_not_required(LogoutView.as_view(next_page="console:sign-in")), name="sign-out"),
]
urlpatterns += [] if is_hosted() else _signing_in
