// A C++ program that sends itself one message, and prints it.
#include <iostream>
#include <ringpost.h>
#include <string>

int main()
{
	const std::string text = "from C++";
	rp_client *client = nullptr;
	rp_listener *listener = nullptr;
	rp_channel *near = nullptr, *far = nullptr;
	rp_message message{};

	if (rp_connect(nullptr, &client) || rp_listen(client, "self", nullptr, &listener) ||
	    rp_open(client, "./self", nullptr, -1, &near) || rp_accept(listener, -1, &far) ||
	    rp_send(near, 0, text.data(), text.size(), -1) || rp_recv(far, &message, -1)) {
		std::cerr << rp_last_error() << '\n';
		return 1;
	}
	std::cout << std::string(static_cast<const char *>(message.data), message.length) << '\n';
	rp_disconnect(client);
}
